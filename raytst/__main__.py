from raytst.cli import main

main()
