# Write MultiAssayExperiment's miniACC as CSV files into the directory given as the argument.
suppressMessages(library(MultiAssayExperiment))
data(miniACC)
directory <- commandArgs(trailingOnly = TRUE)[1]
omics <- c(mrna = "RNASeq2GeneNorm", cnv = "gistict", mirna = "miRNASeqGene", protein = "RPPAArray")
for (omic in names(omics)) {
  write.csv(t(assay(miniACC[[omics[[omic]]]])), file.path(directory, paste0(omic, ".csv")))
}
write.csv(as.data.frame(colData(miniACC)), file.path(directory, "clinical.csv"))
