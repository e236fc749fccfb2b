id: operators-report-cluster-version
title: Every operator reports the cluster's version
description: openshift/origin requires this of a cluster at rest. Skip it where an add-on has a ClusterOperator.
bugs: [https://github.com/openshift/origin/blob/0acff9ea/test/extended/operators/operators.go]
tags: [contract]
requires:
  state:
    - object: clusterversion/version
      is: {".status.history[0].state": Completed}
steps:
  - step: Compare each operator's version with the cluster's
    save:
      version: {object: clusterversion/version, field: .status.desired.version}
    expect:
      - object: co
        is:
          .status.versions[?(@.name=="operator")].version: ${version}
