"""Real containers, and a real Kubernetes API server. `tests/image.sh` builds the image."""

import json
import os
import shutil
import subprocess
import uuid
from base64 import b64decode
from pathlib import Path

import pytest
import yaml
from helpers import OWN_RULE, events, final_beliefs, free_ports, of_agents, sensors, wait_for_rounds, wait_until
from numpy.testing import assert_allclose

from beliefwire.protocol.keys import make_keys

IMAGE = "beliefwire-test"
ROOT = Path(__file__).parents[2]


def call(*command, check=True, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=300, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


class Docker:
    """Containers on a private network that reaches nothing else."""

    def __init__(self):
        self.network, self.containers = f"beliefwire-{uuid.uuid4().hex[:8]}", []
        call("docker", "network", "create", "--internal", self.network)

    def run(self, arguments, mounts, *options):
        volumes = [part for source, target in mounts for part in ("-v", f"{source}:{target}")]
        command = ["docker", "run", "-d", "--init", "--network", self.network, *volumes, *options, IMAGE, *arguments]
        self.containers.append(call(*command).stdout.strip())
        return self.containers[-1]

    def address(self, container):
        return call(
            "docker", "inspect", "-f", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", container
        ).stdout

    def finish(self, container, status=0):
        assert int(call("docker", "wait", container).stdout) == status, call("docker", "logs", container)

    def close(self):
        call("docker", "rm", "-f", *self.containers, check=False)
        call("docker", "network", "rm", self.network)


@pytest.fixture(scope="module")
def image():
    if not shutil.which("docker") or call("docker", "info", check=False).returncode:
        pytest.skip("no Docker engine answers here")
    if call("docker", "image", "inspect", IMAGE, check=False).returncode:
        pytest.skip(f"the image {IMAGE} is not built; run tests/image.sh")


@pytest.fixture
def docker(image):
    docker = Docker()
    yield docker
    docker.close()


@pytest.fixture
def compose(image, tmp_path):
    program = (
        ["docker", "compose"]
        if not call("docker", "compose", "version", check=False).returncode
        else ["docker-compose"]
    )
    if not shutil.which(program[0]) or "version 1." in call(*program, "version").stdout:
        pytest.skip("there is no current Docker Compose here")
    project = ["-p", f"beliefwire-{uuid.uuid4().hex[:8]}"]

    def compose(*arguments, **options):
        return call(
            *program, *project, *arguments, cwd=tmp_path, env={**os.environ, "BELIEFWIRE_IMAGE": IMAGE}, **options
        )

    yield compose
    compose("down", "--volumes", "--remove-orphans", "--timeout", "1")


def only_run(folder):
    (path,) = folder.glob("*/summary.json")
    return json.loads(path.read_text())


def test_the_top_level_compose_file_gives_the_local_result(compose, tmp_path, run):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    compose("up", "--no-build")
    ended = [json.loads(line) for line in compose("ps", "--all", "--format", "json").stdout.splitlines()]
    assert sorted((c["Service"], c["ExitCode"]) for c in ended) == [
        *[("agent", 0)] * 5,
        ("coordinator", 0),
        ("setup", 0),
    ]
    assert_allclose(final_beliefs(only_run(tmp_path / "results")), final_beliefs(run("quickstart")), rtol=1e-12)
    assert all(path.stat().st_mode & 0o004 for path in (tmp_path / "results").rglob("*"))
    assert (
        call("docker", "run", "--rm", "--network", "none", "--entrypoint", "id", IMAGE, "-u").stdout.strip() == "1000"
    )


def test_a_deployed_compose_run_returns_its_status_with_files_and_code(compose, start, write, tmp_path, run):
    write("mine.py", "import near\n" + OWN_RULE), write("near.py", "")
    data = {"file": write("d$ta.csv", "agent,value\n$a,1\nb,2\nc,4\n")}
    path = write(
        "s.toml", sensors(3, observations=data, rule={"name": "mine.py:Mine"}, expect={"disagreement": {"max": -1}})
    )
    write("compose.yaml", start("deploy", "compose", path, "--hosts", 2, "--image", IMAGE).finish().stdout)
    done = compose("run", "--rm", "coordinator", check=False)
    assert done.returncode == 1 and "Expectation failed" in done.stdout, done.stderr
    assert_allclose(final_beliefs(only_run(tmp_path / "results")), final_beliefs(run(path)), rtol=1e-12)


def test_a_run_that_is_too_large_for_its_container_is_refused(image):
    command = ["run", "ring", "--set", "graph.n=400", "--out", "/tmp/out"]
    done = call("docker", "run", "--rm", "--network", "none", "--memory", "600m", IMAGE, *command, check=False)
    assert done.returncode == 2 and "MiB of memory" in done.stderr, done.stdout + done.stderr


def launch(docker, write, folder, scenario, hosts):
    """As the user who runs the tests, since the keys are theirs alone."""
    make_keys(folder / "keys", folder / "keys")
    write("s.toml", scenario)
    mounts, user = [(folder, "/work")], ["--user", str(os.getuid())]
    command = ["run", "s.toml", "--listen", "--hosts", hosts, "--out", "out", "--no-report"]
    coordinator = docker.run(command, mounts, *user, "--network-alias", "coordinator")
    return coordinator, [docker.run(["host", "coordinator", "--index", index], mounts, *user) for index in range(hosts)]


def test_two_hundred_agents_on_four_hosts_give_the_local_result(docker, write, tmp_path, summary_of, run):
    scenario = sensors(200, 30, "small-world")
    coordinator, hosts = launch(docker, write, tmp_path, scenario, 4)
    for container in (coordinator, *hosts):
        docker.finish(container)
    assert_allclose(final_beliefs(summary_of()), final_beliefs(run(scenario, "array")), rtol=1e-9)


def test_the_others_finish_when_containers_are_killed_or_cut_off(docker, write, tmp_path, summary_of):
    scenario = sensors(8, 1200, timing={"tick": "20ms", "patience": "500ms"}, record={"every": 10})
    coordinator, (_, killed, same, moved) = launch(docker, write, tmp_path, scenario, 4)
    out = tmp_path / "out"
    wait_for_rounds(out)
    before = docker.address(moved)

    def outage(container, name, meanwhile):
        """`name` is an agent of another host that neighbours this one's."""
        seen = len(events(out))

        def logged(event):
            return any((e["event"], e.get("agent")) == (event, name) for e in events(out)[seen:])

        call("docker", "network", "disconnect", docker.network, container)
        wait_until(lambda: logged("gave-up"))
        meanwhile()
        call("docker", "network", "connect", docker.network, container)
        wait_until(lambda: logged("heard-again"))

    outage(same, "3", lambda: None)
    outage(moved, "0", lambda: docker.run(["60"], [], "--entrypoint", "sleep"))  # which takes its address
    assert docker.address(moved) != before
    call("docker", "kill", killed)
    docker.finish(coordinator, 3)
    assert summary_of()["status"] == "degraded"
    assert of_agents(summary_of(), "state") == ["finished"] * 2 + ["lost"] * 2 + ["finished"] * 4
    assert of_agents(summary_of(), "observations")[4:] == [1200] * 4


@pytest.fixture
def manifests(start, write):
    path = write("s.toml", sensors(4, observations={"file": write("d.csv", "agent,value\n0,1\n1,2\n2,4\n3,8\n")}))
    return path, start("deploy", "kubernetes", path, "--hosts", 2, "--image", IMAGE).finish().stdout


def test_a_real_api_server_accepts_the_kubernetes_files(manifests, tmp_path, write):
    if not all(map(shutil.which, ("etcd", "kube-apiserver", "kubectl", "openssl"))):
        pytest.skip("etcd, kube-apiserver, kubectl and openssl are not all installed")
    port, token = free_ports(3), uuid.uuid4().hex
    client, peer = (f"http://127.0.0.1:{port + offset}" for offset in (1, 2))
    call("openssl", "genrsa", "-out", tmp_path / "accounts.pem", "2048")
    commands = [
        f"etcd --listen-client-urls {client} --advertise-client-urls {client} --listen-peer-urls {peer}",
        f"kube-apiserver --etcd-servers {client} --bind-address 127.0.0.1 --secure-port {port} --cert-dir certs"
        " --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24"
        " --service-account-key-file accounts.pem --service-account-signing-key-file accounts.pem"
        f" --service-account-issuer test --token-auth-file {write('tokens.csv', f'{token},test,1,system:masters')}",
    ]
    servers = [
        subprocess.Popen(c.split(), cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for c in commands
    ]
    kubectl = [
        "kubectl",
        "--kubeconfig",
        os.devnull,
        "--cache-dir",
        tmp_path,
        "-s",
        f"https://127.0.0.1:{port}",
        "--insecure-skip-tls-verify",
        "--token",
        token,
    ]
    try:
        wait_until(lambda: not call(*kubectl, "get", "namespace", "default", check=False).returncode, timeout=120)
        call(*kubectl, "label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
        apply = [*kubectl, "apply", "--validate=strict", "--warnings-as-errors", "-f", "-"]
        assert call(*apply, input=manifests[1]).stdout.count("created") == 6
        assert call(*apply, input=manifests[1].replace("completionMode", "completionMood"), check=False).returncode
    finally:
        for server in servers:
            server.kill()
            server.wait()


def test_the_kubernetes_containers_run_under_docker(manifests, docker, tmp_path, run):
    objects = {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(manifests[1])}

    def start_pod(job, name, variables):
        """What a kubelet would do: fill the volumes, expand the variables and start the container."""
        spec = objects["Job", job]["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        for volume in spec["volumes"]:
            folder = tmp_path / name / volume["name"]
            folder.mkdir(parents=True)
            folder.chmod(0o777)
            for item in volume.get("secret", {}).get("items", []):
                (folder / item["path"]).write_text(
                    objects["Secret", volume["secret"]["secretName"]]["stringData"][item["key"]]
                )
            if "configMap" in volume:
                files = objects["ConfigMap", volume["configMap"]["name"]]
                for key, data in (files["data"] | files["binaryData"]).items():
                    (folder / key).write_bytes(b64decode(data) if key in files["binaryData"] else data.encode())
        mounts = [
            (tmp_path / name / m["name"] / m.get("subPath", ""), m["mountPath"]) for m in container["volumeMounts"]
        ]
        arguments = [variables.get(argument, argument) for argument in container["args"]]
        return docker.run(
            arguments,
            mounts,
            "--network-alias",
            name,
            "--cap-drop",
            "ALL",
            "--user",
            str(spec["securityContext"]["runAsUser"]),
        )

    service = next(name for kind, name in objects if kind == "Service")
    pods = [start_pod("beliefwire-coordinator", service, {})]
    for index in range(objects["Job", "beliefwire-hosts"]["spec"]["completions"]):
        pods.append(
            start_pod(
                "beliefwire-hosts", f"pod-{index}", {"$(JOB_COMPLETION_INDEX)": index, "$(POD_IP)": f"pod-{index}"}
            )
        )
    for pod in pods:
        docker.finish(pod)
    assert_allclose(
        final_beliefs(only_run(tmp_path / service / "results")), final_beliefs(run(manifests[0])), rtol=1e-12
    )
