"""A Kubernetes API server and its etcd, on one host. Only with kubelet.py does a pod run."""

import json
import secrets
import subprocess

from tests.faults.hosts import CHECKOUT, Hosts
from tests.services.waiting import until
from tests.tools import need

DEPLOY = CHECKOUT / "deploy"
_ETCD = "http://127.0.0.1:2379"


class Kubernetes(Hosts):
    def __init__(self, folder):
        etcd, server, kubectl = map(need, ("etcd", "kube-apiserver", "kubectl"))
        super().__init__()
        self.folder, self.host = folder, self.bare("api")
        self.host.variables["PATH"] = f"{kubectl.parent}:{self.host.variables['PATH']}"
        token, key = secrets.token_hex(16), folder / "accounts.key"
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        self.host.run(["openssl", "genrsa", "-out", key, "2048"], check=True)
        self._serve(
            etcd,
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            "--listen-peer-urls=http://127.0.0.1:2380",
        )
        self._serve(
            server,
            f"--etcd-servers={_ETCD}",
            f"--cert-dir={folder}",
            "--bind-address=127.0.0.1",
            f"--advertise-address={self.host.ip}",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://localhost",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        self.host.variables["KUBECONFIG"] = self.login("admin", token)
        until(lambda: not self.host.run(["kubectl", "get", "namespace", "default"]).returncode)

    def start_scheduler(self):
        config = f"--kubeconfig={self.host.variables['KUBECONFIG']}"
        self._serve(need("kube-scheduler"), config, "--leader-elect=false", "--secure-port=0")

    def kubectl(self, *arguments):
        return self.host.run(["kubectl", *arguments], check=True).stdout

    def create(self, manifest):
        (path := self.folder / f"manifest-{secrets.token_hex(4)}.json").write_text(
            json.dumps(manifest)
        )
        self.kubectl("create", "--filename", path)

    def login(self, name, token):
        """The path of a kubeconfig for the token."""
        cluster = {
            "server": "https://127.0.0.1:6443",
            "certificate-authority": f"{self.folder}/apiserver.crt",
        }
        config = {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
        }
        (path := self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return str(path)

    def _serve(self, program, *flags):
        with (self.folder / f"{program.name}.log").open("w") as log:
            self.host.start([program, *flags], stdout=log, stderr=subprocess.STDOUT)
