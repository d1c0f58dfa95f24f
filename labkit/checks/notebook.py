"""Judges of the notebook itself, and of the figure that it saves."""

from labkit.checks.rubric import Judge, Work
from labkit.checks.verdicts import Verdict, failed, not_attempted, passed
from labkit.io.notebooks import get_error_name, get_executable_cells, read_notebook

NOTEBOOK = "checkpoint.ipynb"


def executed(work: Work) -> Verdict:
    """Check that the notebook ran to its end, and wrote a file, which the blank one does not."""
    if not any((work.directory / name).is_file() for name in work.rubric.outputs):
        return not_attempted("The notebook has not written any of its files yet.")
    notebooks = sorted(work.directory.glob("*.ipynb"))
    path = work.path(notebooks[0].name if len(notebooks) == 1 else NOTEBOOK)
    cells = get_executable_cells(read_notebook(path, keep_outputs=True))
    for number, cell in enumerate(cells.values(), start=1):
        if (error_name := get_error_name(cell)) or cell["execution_count"] is None:
            problem = f"raised {error_name[:80]}" if error_name else "has not been run"
            return failed(
                f"Code cell {number} of {path.name} {problem}. The notebook must run from top to "
                "bottom: restart the kernel, run all cells, and save."
            )
    return passed() if cells else failed(f"{path.name} has no code.")


def figure(file: str) -> Judge:
    """Return a judge that the image `file` opens and is not blank."""

    def check_image(work: Work) -> Verdict:
        from PIL import Image

        path = work.path(file)
        try:
            with Image.open(path, formats=["PNG", "JPEG"]) as image:
                if image.width * image.height > 50_000_000:
                    return failed(f"{file} is over 50 megapixels. Save it with a lower dpi.")
                darkest, lightest = image.convert("L").getextrema()
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return failed(f"{file} is not a picture that opens. Save it again with savefig.")
        if darkest == lightest:
            return failed(f"{file} is blank. Call savefig before plt.show(), which clears it.")
        return passed()

    return check_image
