"""The worker-side handler of each job type. These modules import bpy."""
