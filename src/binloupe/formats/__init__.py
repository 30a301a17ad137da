"""From a file's bytes to an image. `load` and the format modules import LIEF; `image` and `memory` do not."""
