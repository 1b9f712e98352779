"""Every timing in one run: control and training beside their peers, growth, and the commands.

python benchmarks/speed.py [--data FOLDER] [--python312 PATH]

Each of those is also a script of its own. The peers are installed in environments of their own, as .venv-NAME.
"""

import os
import platform

import command_speed
import control_speed
import growth
import reactor
import training_speed

if __name__ == "__main__":
    print(f"{platform.platform()}, {os.cpu_count()} cores")
    for script in (control_speed, reactor, training_speed, growth, command_speed):
        print(f"\n# {script.__name__}", flush=True)
        script.main()
