"""The Helm chart, with the values that the manual shows."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from tests.harness import until
from tests.packaging.cluster import cluster
from toolq.cli import app

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm"
[VALUES] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
MORE = [
    "--set-json",
    'orchestrator.models="[models.a]\\n"',
    "--set-json",
    "env.TOOLQ_MAX_BODY_BYTES=41943040",
]

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("helm", "etcd", "kube-apiserver"))),
    reason="needs Helm, etcd and kube-apiserver",
)


def helm(*arguments):
    done = subprocess.run(
        ["helm", *arguments, CHART, "-f", "-"], input=VALUES, capture_output=True, text=True
    )
    if done.returncode:
        raise ValueError(done.stdout + done.stderr)
    return done.stdout


@pytest.fixture(scope="module")
def objects():
    return list(filter(None, yaml.safe_load_all(helm("template", "toolq", *MORE))))


@pytest.fixture(scope="module")
def pods(objects):
    specs = {
        each["metadata"]["name"]: each["spec"] for each in objects if "template" in str(each.get("spec"))
    }
    return {name: spec.get("jobTemplate", {"spec": spec})["spec"]["template"] for name, spec in specs.items()}


def test_it_passes_the_linter():
    assert "0 chart(s) failed" in helm("lint", "--strict", "--kube-version", "1.30.0")


def test_each_process_gets_only_its_own_secrets(pods):
    def secrets(container):
        keys = [each["name"] for each in container["env"] if "valueFrom" in each]
        return {*keys, *(each["secretRef"]["name"] for each in container.get("envFrom", ()))}

    database, broker = "TOOLQ_DATABASE_URL", "TOOLQ_BROKER_URL"
    assert {name: secrets(pod["spec"]["containers"][0]) for name, pod in pods.items()} == {
        "toolq-migration": {database},
        "toolq-orchestrator": {database, broker, "toolq-orchestrator"},
        "toolq-worker-payments": {database, broker, "stripe"},
        "toolq-worker-reports": {database, broker},
        "toolq-flower": {broker, "toolq-flower"},
        "toolq-prune": {database, broker},
    }


def test_each_command_is_one_that_toolq_takes_and_has_time_to_stop(pods):
    commands = typer.main.get_command(app).commands
    for pod in pods.values():
        [container] = pod["spec"]["containers"]
        words = [*container["command"], *container.get("args", ())]
        name, *arguments = words[words.index("toolq") + 1 :]
        given = commands[name].make_context(name, arguments).params
        assert (
            [given["port"]] == [p["containerPort"] for p in container["ports"]] if "port" in given else given
        )
        env = {each["name"]: each.get("value") for each in container["env"]}
        assert pod["spec"]["terminationGracePeriodSeconds"] > int(env["TOOLQ_SHUTDOWN_SECONDS"]) + 10
        assert env["TOOLQ_MAX_BODY_BYTES"] == "41943040"


def test_keda_alone_sets_the_size_of_a_scaled_group(objects, tmp_path):
    sizes = {o["metadata"]["name"]: o["spec"].get("replicas") for o in objects if o["kind"] == "Deployment"}
    assert (sizes["toolq-worker-payments"], sizes["toolq-worker-reports"]) == (None, 2)
    [[trigger]] = [each["spec"]["triggers"] for each in objects if each["kind"] == "ScaledObject"]
    series = [
        {
            "series": f'{name}{{namespace="default",service="toolq-orchestrator",pod="{pod}",tool="{tool}"}}',
            "values": n,
        }
        for name, n in (("toolq_queue_depth", "5"), ("toolq_running_attempts", "2"))
        for pod in "ab"
        for tool in ("refund", "order_status", "other")
    ]
    case = {
        "expr": trigger["metadata"]["query"],
        "eval_time": "0m",
        "exp_samples": [{"labels": "{}", "value": 14}],
    }
    (path := tmp_path / "query.yml").write_text(
        yaml.dump({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [case]}]})
    )
    done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("image=", "Set `image`"),
        ("workers.reports.secret=toolq-orchestrator", "a Secret of its own"),
        ("workers.reports.maxReplicas=3", "Set workers.reports.tools"),
        ("workers.reports.replica=3", "replica"),
    ],
)
def test_wrong_values_are_refused_with_the_fix(setting, message):
    with pytest.raises(ValueError, match=message):
        helm("template", "toolq", "--set", setting)


def test_an_api_server_takes_it_under_the_restricted_standard(objects, pods, tmp_path):
    def create(path, body):
        reply = api.post(path, json=body, params={"fieldValidation": "Strict"})
        assert reply.status_code == 201, reply.text

    with cluster(tmp_path) as api:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        create("/api/v1/namespaces", {"metadata": {"name": "shop", "labels": labels}})
        for kind, group, version in (
            ("ScaledObject", "keda.sh", "v1alpha1"),
            ("ServiceMonitor", "monitoring.coreos.com", "v1"),
        ):
            create(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", any_object(kind, group, version)
            )
            until(lambda at=f"/apis/{group}/{version}": api.get(at).is_success)
        # Helm would wait for ever for the migration, which no node runs, so that is sent by itself.
        helm("install", "toolq", "--no-hooks", "-n", "shop", "--kubeconfig", tmp_path / "kubeconfig", *MORE)
        create("/apis/batch/v1/namespaces/shop/jobs", next(each for each in objects if each["kind"] == "Job"))
        for name, pod in pods.items():
            create("/api/v1/namespaces/shop/pods", {"metadata": {"name": name}, "spec": pod["spec"]})
        assert len(api.get("/apis/apps/v1/namespaces/shop/deployments").json()["items"]) == 4


def any_object(kind, group, version):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }
