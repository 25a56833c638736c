"""Convolutions and pooling in the forms that XLA runs fastest on a CPU.

A *map* is a batch of feature maps, and a *tap* is one position in a kernel. `convolution` serves
small images and `large_maps` photos. For 3×3 kernels both save multiplications: by `bilinear` on
the smallest maps, and else by `winograd`, whose tiles `pieces` cuts out.
"""
