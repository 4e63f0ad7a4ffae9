# Hosts that drover may join over SSH. Put in your own user, key and addresses, and apply this with node-group.yaml.
apiVersion: deckhouse.io/v1alpha2
kind: SSHCredentials
metadata:
  name: ops
spec:
  user: ops # Needs sudo.
  privateSSHKey: UkVQTEFDRS1NRQ== # base64 -w0 ~/.ssh/id_ed25519
---
apiVersion: deckhouse.io/v1alpha2
kind: StaticInstance
metadata:
  name: host-1
spec:
  address: 192.0.2.11
  credentialsRef: {kind: SSHCredentials, name: ops}
---
apiVersion: deckhouse.io/v1alpha2
kind: StaticInstance
metadata:
  name: host-2
spec:
  address: 192.0.2.12
  credentialsRef: {kind: SSHCredentials, name: ops}
---
apiVersion: deckhouse.io/v1alpha2
kind: StaticInstance
metadata:
  name: host-3
spec:
  address: 192.0.2.13
  credentialsRef: {kind: SSHCredentials, name: ops}
