# The user's images or sequences; the files show which. docs/files.md has the layouts.
part: files
train: ???
test: null
batch_size: 32
val_size: 0
shots: null
selection: random
classes: null
labelled: true
size: ${oc.select:image_size,null}  # of images; null chooses one that suits them
