"""Real containers, under Docker, Compose and a real Kubernetes API server. `tests/image.sh` builds the images."""

import fcntl
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import uuid
from base64 import b64decode
from pathlib import Path

import pytest
import yaml
from helpers import OWN_RULE, events, final_beliefs, free_ports, of_agents, sensors, wait_for_rounds, wait_until
from numpy.testing import assert_allclose

from beliefwire.protocol.keys import make_keys

IMAGE, HOST_IMAGE = "beliefwire-test", "beliefwire-test-host"
IMAGES = "--image", IMAGE, "--host-image", HOST_IMAGE
ROOT = Path(__file__).parents[2]
USER = os.getuid() or 4321  # Root stands in for a user who is neither root nor the image's own.


def call(*command, check=True, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=300, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


class Docker:
    """Containers on a private network that reaches nothing else."""

    def __init__(self):
        self.network, self.containers = f"beliefwire-{uuid.uuid4().hex[:8]}", []
        call("docker", "network", "create", "--internal", self.network)

    def run(self, arguments, mounts, *options, image=IMAGE):
        volumes = [part for source, target in mounts for part in ("-v", f"{source}:{target}")]
        command = ["docker", "run", "-d", "--init", "--network", self.network, *volumes, *options, image, *arguments]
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
    with (ROOT / "tests/image.sh").open() as script:
        fcntl.flock(script, fcntl.LOCK_SH)  # The script holds this lock while it builds.
    if call("docker", "image", "inspect", IMAGE, HOST_IMAGE, check=False).returncode:
        pytest.skip(f"the images {IMAGE} and {HOST_IMAGE} are not built; run tests/image.sh")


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
    project = f"beliefwire-{uuid.uuid4().hex[:8]}"
    variables = {
        "COMPOSE_PROJECT_NAME": project,
        "BELIEFWIRE_IMAGE": project,
        "BELIEFWIRE_HOST_IMAGE": f"{project}-host",
        "BELIEFWIRE_BASE": "beliefwire-test-base",
        "BELIEFWIRE_PIP_OPTIONS": "--no-index -f /build",
    }
    # These are the images that an earlier `docker compose up` in the checkout would have left.
    call("docker", "tag", IMAGE, project), call("docker", "tag", HOST_IMAGE, f"{project}-host")
    os.chown(tmp_path, USER, -1)

    def compose(*arguments, **options):
        return call(*program, *arguments, cwd=tmp_path, env=os.environ | variables, **options)

    yield compose
    compose("down", "--volumes", "--remove-orphans", "--timeout", "1", check=False)
    call("docker", "rmi", project, f"{project}-host")


def only_run(folder):
    (path,) = folder.glob("*/summary.json")
    return json.loads(path.read_text())


def owners(folder):
    return {path.stat().st_uid for path in (folder, *folder.rglob("*"))}


def exit_statuses(compose):
    containers = map(json.loads, compose("ps", "--all", "--format", "json").stdout.splitlines())
    return {c["Service"]: c["ExitCode"] if c["State"] == "exited" else c["State"] for c in containers}


def restarts(container):
    return int(call("docker", "inspect", "-f", "{{.RestartCount}}", container).stdout)


def test_the_top_level_compose_file_runs_the_checkout_as_it_is_now(compose, tmp_path, run):
    call(ROOT / "tests/image.sh", tmp_path, env=os.environ | {"PYTHON": sys.executable})
    quickstart, package = tmp_path / "scenarios/quickstart.toml", tmp_path / "src/beliefwire/__init__.py"
    quickstart.write_text(quickstart.read_text().replace("truth = 21.5", "truth = 30.0"))
    # The coordinator refuses a host of another release, so a stale host image would show too.
    package.write_text(re.sub(r'(__version__ = "[^"]+)', r"\1+pulled", package.read_text()))
    compose("up")
    assert exit_statuses(compose) == dict.fromkeys(["setup", "coordinator", *(f"agent-{i}" for i in range(5))], 0)
    expected = final_beliefs(run("quickstart", observations__truth=30.0))
    assert_allclose(final_beliefs(only_run(tmp_path / "results")), expected, rtol=1e-12)
    assert owners(tmp_path / "results") == {USER}


def test_the_top_level_compose_file_treats_hosts_as_deploy_does(start):
    deployed = yaml.safe_load(start("deploy", "compose", "quickstart", "--hosts", 5).finish().stdout)["services"]
    written = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for index in range(5):
        ours, theirs = written[f"agent-{index}"], deployed[f"host-{index}"]
        for key in ("command", "restart", "user", "entrypoint", "cap_drop", "cap_add", "security_opt"):
            assert ours[key] == theirs[key]
        assert ours["volumes"] == [volume.replace(f"host-{index}", f"agent-{index}") for volume in theirs["volumes"]]


def test_a_deployed_compose_run_returns_its_status_with_files_and_code(compose, start, write, tmp_path, run):
    write("mine.py", "import near, scipy\n" + OWN_RULE), write("near.py", "")
    data = {"file": write("d$ta.csv", "agent,value\n$a,1\nb,2\nc,4\n")}
    path = write(
        "s.toml", sensors(3, observations=data, rule={"name": "mine.py:Mine"}, expect={"disagreement": {"max": -1}})
    )
    write("compose.yaml", start("deploy", "compose", path, "--hosts", 2, *IMAGES).finish().stdout)
    done = compose("run", "--rm", "coordinator", check=False)
    assert done.returncode == 1 and "Expectation failed" in done.stdout, done.stderr
    assert_allclose(final_beliefs(only_run(tmp_path / "results")), final_beliefs(run(path)), rtol=1e-12)
    assert owners(tmp_path / "results") == {USER}
    wait_until(lambda: exit_statuses(compose) == {"setup": 0, "host-0": 0, "host-1": 0})
    assert [restarts(container) for container in compose("ps", "-aq").stdout.split()] == [0, 0, 0]


COUNTING_RULE = """import beliefwire
class Counting(beliefwire.Rule):
    def update(self, belief, evidence, heard):
        with open("/state/updates", "a") as file:
            file.write(".")
        return belief + evidence
"""


def test_a_compose_host_that_dies_goes_on_from_its_checkpoints(compose, start, write, tmp_path):
    write("counting.py", COUNTING_RULE)
    timing, rule = {"tick": "20ms", "patience": "300ms"}, {"name": "counting.py:Counting"}
    path = write("s.toml", sensors(2, 700, "path", timing=timing, rule=rule, record={"every": 10}))
    write("compose.yaml", start("deploy", "compose", path, *IMAGES).finish().stdout)
    compose("up", "--detach")
    doomed, coordinator = (compose("ps", "-q", service).stdout.strip() for service in ("host-1", "coordinator"))

    def updates():
        call("docker", "cp", f"{doomed}:/state/updates", tmp_path, check=False)
        return (tmp_path / "updates").stat().st_size if (tmp_path / "updates").exists() else 0

    wait_until(lambda: updates() > 50)
    # Docker takes `docker kill` for a wish that the container stay down, so the host is killed from within.
    kill = "import psutil; psutil.Process(1).children()[0].kill()"
    call("docker", "exec", doomed, "python", "-c", kill, check=False)
    assert call("docker", "wait", coordinator, doomed).stdout.split() == ["3", "0"]
    summary = only_run(tmp_path / "results")
    assert of_agents(summary, "state") == ["finished"] * 2 and of_agents(summary, "restarts") == [0, 1]
    assert of_agents(summary, "observations") == [700] * 2
    assert 700 <= updates() <= 702  # From the prior, it would have done more than 50 rounds twice.
    assert (restarts(doomed), restarts(coordinator)) == (1, 0)


def test_compose_hosts_read_their_own_private_files(compose, start, write, tmp_path, run):
    rows = {"a.csv": "0,3\n1,4\n0,5\n", "b=$c.csv": "2,7\n2,1\n"}
    for name, text in rows.items():
        os.chmod(write(name, "agent,value\n" + text), 0o600), os.chown(tmp_path / name, USER, -1)
    scenario = sensors(3, 5, model={"family": "poisson"}, observations={"on_hosts": True})
    own = "--observations", "0,1=a.csv", "--observations", "2=b=$c.csv"
    text = start("deploy", "compose", write("s.toml", scenario), *own, *IMAGES).finish().stdout
    services = yaml.safe_load(text)["services"]
    files = {name: [Path(v["source"]).name for v in s["volumes"] if "source" in v] for name, s in services.items()}
    assert files == {"setup": [], "host-0": ["a.csv"], "host-1": ["b=$$c.csv"], "coordinator": []}
    write("compose.yaml", text)
    compose("run", "--rm", "coordinator")
    together = {"file": write("all.csv", "agent,value\n" + "".join(rows.values()))}
    expected = final_beliefs(run(scenario | {"observations": together}))
    assert_allclose(final_beliefs(only_run(tmp_path / "results")), expected, rtol=1e-12)


@pytest.mark.parametrize(("name", "has_scipy"), [(IMAGE, True), (HOST_IMAGE, False)])
def test_an_image_has_its_packages_and_is_not_root(image, name, has_scipy):
    code = "import os, importlib.util as u; print(os.getuid(), *(bool(u.find_spec(n)) for n in ('scipy', 'pandas')))"
    done = call("docker", "run", "--rm", "--network", "none", "--entrypoint", "python", name, "-c", code)
    assert done.stdout == f"1000 {has_scipy} {has_scipy}\n"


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
    commands = [["host", "coordinator", "--index", index] for index in range(hosts)]
    return coordinator, [docker.run(command, mounts, *user, image=HOST_IMAGE) for command in commands]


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
def study(write):
    return write("s.toml", sensors(4, observations={"file": write("d.csv", "agent,value\n0,1\n1,2\n2,4\n3,8\n")}))


@pytest.fixture
def kubernetes(tmp_path, write):
    """Runs a line of shell whose kubectl reaches a real API server and Job controller. There is no node."""
    if not all(map(shutil.which, ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl"))):
        pytest.skip("etcd, kube-apiserver, kube-controller-manager, kubectl and openssl are not all installed")
    port, token = free_ports(3), uuid.uuid4().hex
    client, peer = (f"http://127.0.0.1:{port + offset}" for offset in (1, 2))
    call("openssl", "genrsa", "-out", tmp_path / "accounts.pem", "2048")
    cluster = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    settings = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    variables = os.environ | {"KUBECONFIG": write("kubeconfig", json.dumps(settings)), "KUBECACHEDIR": str(tmp_path)}
    servers = []

    def serve(command):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        servers.append(subprocess.Popen(command.split(), cwd=tmp_path, **quiet))

    def shell(line, **options):
        return call("bash", "-ec", line, cwd=tmp_path, env=variables, **options)

    try:
        serve(f"etcd --listen-client-urls {client} --advertise-client-urls {client} --listen-peer-urls {peer}")
        serve(
            f"kube-apiserver --etcd-servers {client} --bind-address 127.0.0.1 --secure-port {port} --cert-dir certs"
            " --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24"
            " --service-account-key-file accounts.pem --service-account-signing-key-file accounts.pem"
            f" --service-account-issuer test --token-auth-file {write('tokens.csv', f'{token},test,1,system:masters')}"
        )
        wait_until(lambda: not shell("kubectl get namespace default", check=False).returncode, timeout=120)
        serve(
            "kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 --controllers"
            " job,deployment,replicaset,serviceaccount,garbagecollector,pvc-protection"
        )
        shell("kubectl label namespace default pod-security.kubernetes.io/warn=restricted")
        wait_until(lambda: not shell("kubectl get serviceaccount default", check=False).returncode)
        yield shell
    finally:
        for server in servers:
            server.kill()
            server.wait()


def commands_in(manifests):
    """The lines of shell in the file's heading."""
    return re.findall(r"^#   (.*)", manifests, re.MULTILINE)


def test_two_studies_share_a_real_api_server_and_each_is_removed_alone(kubernetes, start, study, write, tmp_path):
    def listed(kinds, options=""):
        return json.loads(kubernetes(f"kubectl get {kinds} {options} -o json").stdout)["items"]

    strictly = "--validate=strict --warnings-as-errors"
    first = start("deploy", "kubernetes", study).finish().stdout
    assert kubernetes(f"kubectl apply {strictly} -f -", input=first).stdout.count("created") == 7
    (keys,) = listed("secret")
    ours = f"-l beliefwire/study={keys['metadata']['labels']['beliefwire/study']}"

    # The second study's files fill a ConfigMap to the last byte.
    files = list(yaml.safe_load_all(first))[1]
    data = (tmp_path / "d.csv").read_text()
    write("d.csv", data := data.ljust(2**20 - len(files["data"]["scenario.toml"]), "\n"))
    large = start("deploy", "kubernetes", study, "--state-claim", "mine", "--out", "FILE").finish()
    assert "too large for `kubectl apply`" in large.stderr
    create, *_ = commands_in((tmp_path / "FILE").read_text())
    assert kubernetes(f"{create} {strictly}").stdout.count("created") == 7
    write("d.csv", data + "\n")
    assert "1,048,577 bytes" in start("deploy", "kubernetes", study).finish(2).stderr

    wait_until(lambda: len(listed("pods")) == 6)
    assert listed("secret", ours) == [keys]
    assert [item["binaryData"] for item in listed("configmap", ours)] == [files["binaryData"]]

    _, wait, logs, scale, _, remove, remove_results = commands_in(first)
    assert kubernetes(f"timeout 1 bash -c {shlex.quote(wait)}", check=False).returncode == 124
    (pod,) = (item["metadata"]["name"] for item in listed("pods", f"{ours},role=coordinator"))
    kubernetes(f"""kubectl patch pod {pod} --subresource status -p '{{"status": {{"phase": "Succeeded"}}}}'""")
    kubernetes(f"{wait}; {logs}")
    kubernetes(scale.partition("&&")[0])  # The rollout would need a node.
    wait_until(lambda: listed("pods", f"{ours},role=reader"))

    everything = "pods,job,deployment,service,configmap,secret,pvc"
    kubernetes(remove)
    wait_until(lambda: [item["kind"] for item in listed(everything, ours)] == ["PersistentVolumeClaim"])
    kubernetes(remove_results)
    assert listed(everything, ours) == [] and len(listed(everything, "-l beliefwire/study")) == 7 + 3


def test_the_kubernetes_containers_run_under_docker(study, start, docker, tmp_path, run):
    manifests = start("deploy", "kubernetes", study, "--hosts", 2, *IMAGES).finish().stdout
    secret, files, _, service, coordinator, hosts, reader = yaml.safe_load_all(manifests)

    def start_pod(owner, name, variables):
        """What a kubelet would do: fill the volumes, expand the variables and start the container."""
        spec, folders = owner["spec"]["template"]["spec"], {}
        (container,) = spec["containers"]
        for volume in spec["volumes"]:
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            folder = folders[volume["name"]] = tmp_path / (claim or f"{name}/{volume['name']}")
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o777)
            if "secret" in volume:
                assert volume["secret"]["secretName"] == secret["metadata"]["name"]
                for item in volume["secret"]["items"]:
                    (folder / item["path"]).write_text(secret["stringData"][item["key"]])
            if "configMap" in volume:
                assert volume["configMap"]["name"] == files["metadata"]["name"]
                for key, data in (files["data"] | files["binaryData"]).items():
                    (folder / key).write_bytes(b64decode(data) if key in files["binaryData"] else data.encode())
        mounts = [(folders[m["name"]] / m.get("subPath", ""), m["mountPath"]) for m in container["volumeMounts"]]
        words = [*container.get("command", ["beliefwire"]), *container.get("args", [])]
        program, *arguments = (re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], word) for word in words)
        options = "--network-alias", name, "--cap-drop", "ALL", "--user", spec["securityContext"]["runAsUser"]
        return docker.run(arguments, mounts, *options, "--entrypoint", program, image=container["image"])

    pods = [start_pod(coordinator, service["metadata"]["name"], {})]
    for index in range(hosts["spec"]["completions"]):
        pods.append(start_pod(hosts, f"pod-{index}", {"JOB_COMPLETION_INDEX": str(index), "POD_IP": f"pod-{index}"}))
    for pod in pods:
        docker.finish(pod)
    assert [job["spec"]["template"]["spec"]["restartPolicy"] for job in (coordinator, hosts)] == ["Never", "OnFailure"]
    for index in range(2):
        assert len({path.stem for path in tmp_path.glob(f"pod-{index}/state/*/{index}/checkpoints/*")}) == 2

    (fetch,) = (line for line in commands_in(manifests) if "kubectl exec" in line)
    fetch = re.sub(r"kubectl exec \S+ --", f"docker exec {start_pod(reader, 'reader', {})}", fetch)
    call("bash", "-eo", "pipefail", "-c", fetch, cwd=tmp_path)
    assert_allclose(final_beliefs(only_run(tmp_path / "results")), final_beliefs(run(study)), rtol=1e-12)
