from tfreel._cli.main import main

main()
