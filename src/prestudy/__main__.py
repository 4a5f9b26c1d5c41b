from prestudy.cli.main import main

main()
