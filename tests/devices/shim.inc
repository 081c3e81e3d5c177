// Host stand-ins for what CUDA builds in.
