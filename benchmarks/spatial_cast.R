# Time one of CAST's designs, and print the CPU seconds and the mismatch W.
# Usage: Rscript spatial_cast.R knndm|nndm POINTS.csv TARGETS.csv
arguments <- commandArgs(trailingOnly = TRUE)
tables <- lapply(arguments[-1], read.csv)
for (package in c("CAST", "sf", "FNN", "twosamples")) loadNamespace(package)
elapsed <- system.time({
  points <- lapply(tables, sf::st_as_sf, coords = c("x", "y"), crs = 32633)
  folds <- switch(arguments[1],
    knndm = CAST::knndm(points[[1]], predpoints = points[[2]], k = 5, maxp = 0.5),
    nndm = CAST::nndm(points[[1]], predpoints = points[[2]])
  )
})
mismatch <- twosamples::wass_stat(as.numeric(folds$Gjstar), as.numeric(folds$Gij))
cat(sprintf("%.3f %.6f\n", elapsed[["user.self"]] + elapsed[["sys.self"]], mismatch))
