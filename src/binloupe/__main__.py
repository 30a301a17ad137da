from binloupe.cli import main

main()
