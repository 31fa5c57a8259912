# The thesis's classification results.
- experiment=latent_mnist,latent_cifar,supervised_cifar,vgg16_mnist,vgg16_cifar
