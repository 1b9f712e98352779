"""The project file: reading it, gathering its data, and writing a first one."""
