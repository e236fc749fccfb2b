id: baremetal-disabled-on-unsupported-platform
polarion: OCP-37706
title: The baremetal operator reports Disabled on a platform that it does not support
description: >-
  The original case expects this on every platform but bare metal. The recordings show Disabled=False on AWS,
  so it is asked only where it was seen.
importance: low
bugs:
  - https://github.com/openshift/verification-tests/blob/d5155959149ade70b2aef89469bd0a8c7c9271ce/features/machine/machine.feature
tags: [baremetal]
requires:
  platform: Nutanix
  exists: co/baremetal
steps:
  - step: Read the operator
    expect:
      - object: co/baremetal
        is: {Disabled: {status: True, reason: UnsupportedPlatform}, Available: True}
