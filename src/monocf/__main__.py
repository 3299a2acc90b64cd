from monocf.cli import main

main()
