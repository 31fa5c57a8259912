# The two latent sizes that the thesis tries on MNIST.
- experiment=latent_mnist latent_dim=8,128
