"""From the text of a formula to an encoding. Only fitting needs this, and with it formulaic's parser."""
