from opsweep.cli import main

main(prog_name="opsweep")
