---
name: GPU use
category: Jobs
description: How well your jobs used their GPUs, and what to change.
icon: fa://microchip
# The path at which OnDemand's Apache passes requests on to the portal, or the portal's own address.
url: /gpuacct/
new_window: true
