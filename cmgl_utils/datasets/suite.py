"""The benchmark suite on which the papers are tested. `book/protocol.md` has its rules."""

from cmgl_utils.datasets.catalogue import MLOMICS

_TCGA_TASKS = "acc crc hnsc kirc lihc luad lusc pcpg stad thca ucec"
SUITE = (*MLOMICS, *(f"tcga-{cancer}" for cancer in _TCGA_TASKS.split()), "rosmap")
