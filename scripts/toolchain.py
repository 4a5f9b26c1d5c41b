"""Install CmdStan, unless there is one."""

from prestudy.runner.exits import as_program

with as_program():
    from prestudy.toolchain.cmdstan import choose_cmdstan, install

    install(choose_cmdstan())
