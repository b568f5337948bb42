"""An install of CANN: its files, libraries, symbols and headers."""
