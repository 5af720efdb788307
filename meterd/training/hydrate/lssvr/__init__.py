"""The published IPSO-LSSVR method for hydrate pressure."""
