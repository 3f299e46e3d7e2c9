from jaxmc.cli import program

raise SystemExit(program())
