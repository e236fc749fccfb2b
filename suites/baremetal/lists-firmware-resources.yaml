id: baremetal-lists-firmware-resources
title: The baremetal operator lists the firmware and image resources in relatedObjects
description: Bug 2038196. must-gather missed the resources that came with 4.10.
importance: low
bugs: [https://github.com/openshift/cluster-baremetal-operator/pull/232]
tags: [baremetal]
requires:
  version: ">=4.10"
  exists: co/baremetal
steps:
  - step: Read relatedObjects
    expect:
      - object: co/baremetal
        is:
          .status.relatedObjects[?(@.resource=="hostfirmwaresettings")].group: metal3.io
          .status.relatedObjects[?(@.resource=="firmwareschemas")].group: metal3.io
          .status.relatedObjects[?(@.resource=="preprovisioningimages")].group: metal3.io
          .status.relatedObjects[?(@.resource=="bmceventsubscriptions")].group: metal3.io
