"""Each file of deploy/ passes its own checker, and agrees with the product."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml

from fleetbench.agent.cluster import bootstrap
from fleetbench.cli.app import create_app
from fleetbench.plumbing.text import parse_duration
from tests.deploy import kuberay, prometheus_rule
from tests.tools import need

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILES = sorted(DEPLOY.glob("docker/*.Dockerfile"))
MANIFESTS = [DEPLOY / "kuberay" / name for name in ("cluster.yaml", "hourly.yaml")]
SERVICES = sorted(DEPLOY.glob("systemd/*.service"))
SLURM, ALERTS = DEPLOY / "slurm" / "fleetbench.sbatch", DEPLOY / "prometheus" / "alerts.yml"
MONITOR = DEPLOY / "prometheus" / "podmonitor.yaml"
PROLOG, GATED_JOB = DEPLOY / "slurm" / "gate.sh", DEPLOY / "kubernetes" / "gated-job.yaml"
CLUSTER, HOURLY = (yaml.safe_load(path.read_text())["spec"] for path in MANIFESTS)
ENVIRONMENT = (DEPLOY / "systemd" / "fleetbench.env").read_text()
CRON_JOB, CRONTAB = DEPLOY / "kubernetes" / "nightly.yaml", DEPLOY / "slurm" / "crontab"
NIGHTLY_JOB = yaml.safe_load(CRON_JOB.read_text())["spec"]["jobTemplate"]["spec"]
(NIGHTLY,) = NIGHTLY_JOB["template"]["spec"]["containers"]
CRON_LINES = re.findall(r"(?m)^#?\d.* (timeout .*) >>", CRONTAB.read_text())


def check(tool, *arguments):
    done = subprocess.run([need(tool), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def code(path):
    """Without comments, and with continued lines joined."""
    return re.sub(r"(?m)(^|\s)#.*", "", path.read_text()).replace("\\\n", " ")


def commands(program):
    """Each call of `program` in the files, as its arguments."""
    texts = [code(path) for path in (*DOCKERFILES, *SERVICES, SLURM, ALERTS)]
    texts += [HOURLY["jobTemplate"]["entrypoint"], shlex.join(NIGHTLY["args"]), *CRON_LINES]
    _, *loops, _ = CLUSTER["headGroupSpec"]["template"]["spec"]["containers"]
    texts += (line for loop in loops for line in loop["args"][0].replace("do ", "").split("; "))
    (gate,) = yaml.safe_load(GATED_JOB.read_text())["spec"]["template"]["spec"]["initContainers"]
    texts.append(shlex.join(gate["args"]))
    before = r"^|&& |`|'|exec |timeout [-\w ]+ \d+h? |CMD |ExecStart\w*=\S*/"
    start = rf"(?m)(?:{before}){program} ([^\n`&']*)"
    for text in texts:
        text = text.replace("start_ray --", "ray start --")
        text = re.sub(r'CMD \["(\w+)", "(\w+)"\]', r"CMD \1 \2", text)
        text = re.sub(r"{{.*?}}", "ID", text).replace('"$@"', "").replace("$port", "1")
        text = text.replace("$WORKER_OPTIONS", re.findall("WORKER_OPTIONS=(.*)", ENVIRONMENT)[0])
        yield from map(shlex.split, re.findall(start, text))


def parse(command, arguments):
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context(command.name, list(arguments))


def test_every_fleetbench_command_parses():
    found, program = list(commands("fleetbench")), typer.main.get_command(create_app())
    assert [arguments[0] for arguments in found].count("submit") == 7
    names = {"submit", "gate", "wheels", "doctor", "report", "runs", "prune"}
    assert {arguments[0] for arguments in found} == names
    for arguments in found:
        parse(program, arguments)
    with pytest.raises(Exception, match="--dead-line"):
        parse(program, ["submit", "--dead-line", "2h"])


@pytest.mark.slow
def test_every_ray_command_parses():
    from ray.scripts.scripts import cli

    found = list(commands("ray"))
    assert len(found) == 5
    for group in (CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]):
        found.append(["start", *(f"--{k}={v}" for k, v in group["rayStartParams"].items())])
    for arguments in found:
        parse(cli, arguments)


@pytest.mark.slow
def test_dockerfiles_pass_hadolint():
    check("hadolint", *DOCKERFILES)


@pytest.mark.slow
def test_the_slurm_scripts_pass_shellcheck():
    check("shellcheck", SLURM, PROLOG)


@pytest.mark.slow
def test_units_pass_systemd_analyze(tmp_path):
    units = [*SERVICES, *DEPLOY.glob("systemd/*.timer")]
    for unit in units:  # it looks for each program
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/fleetbench", sys.prefix))
    said = check("systemd-analyze", "verify", *(tmp_path / unit.name for unit in units))
    assert "fleetbench" not in said  # an unknown key is only a warning


@pytest.mark.slow
def test_alerts_pass_promtool_and_fire_when_they_should():
    check("promtool", "check", "rules", ALERTS)
    check("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_the_operator_gets_the_same_alerts_and_kube_prometheus_stack_selects_both_files():
    cure = "run `python -m tests.deploy.prometheus_rule`"
    assert prometheus_rule.RULE.read_text() == prometheus_rule.manifest(), cure
    rule, monitor = (yaml.safe_load(path.read_text()) for path in (prometheus_rule.RULE, MONITOR))
    assert rule["spec"] == yaml.safe_load(ALERTS.read_text())
    assert rule["metadata"]["labels"]["release"] == monitor["metadata"]["labels"]["release"]


def test_alerts_use_metrics_that_exist():
    import fleetbench

    exported = fleetbench.prometheus(ROOT / "benchmarks" / "h100-store")
    used = set(re.findall(r"fleetbench_\w+", code(ALERTS)))
    assert used
    assert used <= set(re.findall(r"# TYPE (\w+)", exported))


def strict(schema):
    """The API server drops an unknown field in silence. Here it is an error."""
    for child in (*schema.get("properties", {}).values(), schema.get("items")):
        if child:
            strict(child)
    if "properties" in schema and not schema.get("x-kubernetes-preserve-unknown-fields"):
        schema.setdefault("additionalProperties", False)
    return schema


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: path.name)
@pytest.mark.slow
def test_manifests_fit_kuberays_definitions(path):
    manifest = yaml.safe_load(path.read_text())
    crd = kuberay.definition_of(manifest["kind"])["spec"]
    (version,) = (v for v in crd["versions"] if manifest["apiVersion"] == f"ray.io/{v['name']}")
    validator = jsonschema.Draft4Validator(strict(version["schema"]["openAPIV3Schema"]))
    validator.validate(manifest)
    assert not validator.is_valid(yaml.safe_load(path.read_text().replace(" image:", " imag:")))


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: path.name)
def test_manifests_pass_the_checks_of_kuberays_operator(path):
    assert kuberay.objections(yaml.safe_load(path.read_text())) == []


@pytest.mark.parametrize(
    ("sound", "spoilt", "field"),
    [
        ('num-gpus: "0"', "labels: a=b", "rayStartParams.labels"),
        ("fleetbench/node: head", "fleetbench/node: $NODE", "labels"),
        ("      minReplicas: 0\n", "", "replicas"),
        ("Etc/UTC", "Mars", "timeZone"),
        ("    activeDeadlineSeconds", "    backoffLimit", "backoffLimit"),
    ],
)
def test_those_checks_refuse_what_the_operator_would(sound, spoilt, field):
    manifests = (yaml.safe_load(path.read_text().replace(sound, spoilt)) for path in MANIFESTS)
    assert {each for manifest in manifests for each in kuberay.objections(manifest)} == {field}


def test_the_monitor_scrapes_the_heads_exporter_and_keeps_our_labels():
    monitor = yaml.safe_load(MONITOR.read_text())["spec"]
    *_, exporter = CLUSTER["headGroupSpec"]["template"]["spec"]["containers"]
    (port,) = exporter["ports"]
    assert monitor["podMetricsEndpoints"] == [{"port": port["name"], "honorLabels": True}]


def deadline_s(submit):
    return parse_duration(submit[submit.index("--deadline") + 1], "deadline")


def test_a_run_that_hangs_is_killed_after_its_deadline_and_before_its_jobs():
    job = HOURLY["jobTemplate"]
    program, _, grace_s, limit_s, *submit = shlex.split(job["entrypoint"])
    assert program == "timeout"
    assert deadline_s(submit) < int(limit_s) < job["activeDeadlineSeconds"] - int(grace_s)
    assert deadline_s(NIGHTLY["args"]) < NIGHTLY_JOB["activeDeadlineSeconds"]
    for _, _, _, limit, *submit in map(shlex.split, CRON_LINES):
        assert deadline_s(submit) < parse_duration(limit, "limit")


def test_no_pod_requests_a_gpu_between_holds_and_standing_workers_only_read_health():
    for path in (*MANIFESTS, CRON_JOB):
        assert not re.search(r"(limits|requests):.*/gpu", path.read_text()), path
    for group in CLUSTER["workerGroupSpecs"]:
        assert group["labels"] == {"fleetbench/only": "health"}
        assert group["rayStartParams"]["num-gpus"] == "0"


def test_every_service_may_open_many_files():
    assert all("LimitNOFILE=65536" in code(path) for path in SERVICES)


def test_a_pod_takes_the_name_of_its_machine():
    groups = CLUSTER["workerGroupSpecs"]
    assert [group["groupName"] for group in groups] == ["nvidia", "navi4"]
    for group in groups:
        variable, *_ = group["template"]["spec"]["containers"][0]["env"]
        assert variable["valueFrom"] == {"fieldRef": {"fieldPath": "spec.nodeName"}}
        assert variable["name"] == bootstrap.NAME_VARIABLE


def test_the_manifest_names_the_ray_that_the_images_hold():
    assert f"ray=={CLUSTER['rayVersion']}" in (ROOT / "pins" / "common.txt").read_text().split()


def test_tokens_are_on_everywhere():
    for path in (*DOCKERFILES, *SERVICES, SLURM):
        assert "RAY_AUTH_MODE=token" in code(path), path
    assert CLUSTER["authOptions"]["mode"] == "token"
    (submitter,) = HOURLY["jobTemplate"]["submitterPodTemplate"]["spec"]["containers"]
    mode, token = submitter["env"]
    assert mode == {"name": "RAY_AUTH_MODE", "value": "token"}
    assert token["valueFrom"]["secretKeyRef"]["name"] == CLUSTER["authOptions"]["secretName"]


def test_no_secret_is_written_out_or_passed_as_an_argument():
    secret = r"(RAY_AUTH_TOKEN|AWS_SECRET_ACCESS_KEY|FLEETBENCH_WEBHOOK)\b"
    leak = rf"--webhook|set -\w*x|\$\{{?{secret}|{secret}(=[^$]|,?\s+value:)"
    for path in filter(Path.is_file, DEPLOY.rglob("*")):
        assert not re.search(leak, code(path)), path


def test_images_name_no_registry():
    texts = "\n".join(map(code, (*DOCKERFILES, *MANIFESTS)))
    images = re.findall(r"(?:FROM|image:) (\S+)", texts)
    assert images
    assert not [image for image in images if re.match(r"[^/]*[.:][^/]*/", image)]
