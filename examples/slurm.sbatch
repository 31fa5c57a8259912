#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60

# A minute before the time limit, go back into the queue. The run then resumes from its last epoch.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
srun python train.py experiment=vgg16_cifar trainer.max_epochs=50 data.batch_size=512 &
wait $!
