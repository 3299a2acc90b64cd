"""The work behind the commands. These modules import slow libraries, so each loads only when its command runs."""
