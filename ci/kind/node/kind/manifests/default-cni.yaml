# kind insists on this file. The pod network is set up by boot-node.
apiVersion: v1
kind: ConfigMap
metadata: {name: no-network-plugin, namespace: kube-system}
