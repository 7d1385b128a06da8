from .requested import write_scripts as write_scripts
