"""Migration. A reader turns another agent's home into an `ImportPlan`, which the `Importer` carries out."""
