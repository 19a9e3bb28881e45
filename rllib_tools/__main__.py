from rllib_tools.cli.main import main

main()
