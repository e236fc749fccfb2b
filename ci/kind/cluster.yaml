# Three nodes of the image that build-node-image.sh makes.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
  - role: worker
  - role: worker
kubeadmConfigPatches:
  # Under its default tag, kubeadm would pass flags that Debian's etcd does not know.
  - |
    kind: ClusterConfiguration
    etcd:
      local:
        imageTag: 3.5.16-0
