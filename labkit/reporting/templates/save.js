// The kernel waits for its own notebook to change on disk, so that one is saved last.
(async () => {
  const widgets = Array.from(window.jupyterapp?.shell.widgets("main") ?? []);
  const contexts = [...new Set(widgets.map((widget) => widget.context))].filter(
    (context) => context?.contentsModel?.writable,
  );
  const isLast = (context) => context.path.split("/").pop() === {{ notebook | tojson }};
  const others = contexts.filter((context) => context.model.dirty && !isLast(context));
  await Promise.all(others.map((context) => context.save()));
  await Promise.all(contexts.filter(isLast).map((context) => context.save()));
})();
