from beliefwire.cli import main

main()
