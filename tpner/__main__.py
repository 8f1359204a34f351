from tpner.cli import main

main()
