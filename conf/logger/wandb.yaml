part: wandb
project: pplightning
entity: null
group: null            # a sweep's jobs are grouped by its folder's name
tags: []
mode: null             # $WANDB_MODE, else online if logged in, else offline
log_checkpoint: false  # upload best.ckpt as an artifact
