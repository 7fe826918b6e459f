from cancellab.cli import main

main()
