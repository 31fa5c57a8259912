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
pages: ${oc.select:pages,false}  # keep marks on plain paper large, for a model that cuts them out
# For tables. null leaves each to the files.
time: null  # the clock's column, or false
channels: null  # such as [ax,ay], or all
label: null  # a column, or a level of the paths such as /2
id: null  # the columns that tell takes apart, or false
steps: null  # the rows of a take where nothing marks them, or all
background: null  # classes that hold no gesture, such as [_idle]
