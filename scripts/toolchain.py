"""Install CmdStan, unless there is one."""

from prestudy.pipeline.exits import reporting_errors
from prestudy.toolchain.cmdstan import choose_cmdstan, install

with reporting_errors():
    install(choose_cmdstan())
