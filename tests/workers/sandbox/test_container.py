"""What only a container can do wrong, on real podman."""

import pytest

from ports.sandbox import SandboxError


@pytest.fixture
def kind():
    return "container"


def test_the_images_variables_hold_and_closing_leaves_no_container(sandbox, podman):
    inside = sandbox()
    assert (
        inside.run("echo $FROM_THE_IMAGE $PATH").output
        == "yes /home/worker/.local/bin:/usr/bin:/image/bin:/home/worker/.spola/bin\n"
    )
    inside.start("sleep 600", 600)
    assert len(podman.containers()) == 1
    inside.close()
    assert podman.containers() == []


def test_a_missing_image_is_named(host, environments):
    environments["container"]["image"] = "localhost/absent"
    problem = host().problem()
    assert "localhost/absent" in problem
    assert "[environments.container]" in problem


def test_a_mount_may_not_hold_the_data_folder(sandbox, tmp_path):
    with pytest.raises(SandboxError, match="holds Spola's own"):
        sandbox(mounts=[str(tmp_path.parent)])


def test_a_fork_gets_the_container_where_the_default_is_unconfined(sandbox):
    assert sandbox(environment="unconfined", untrusted=True).run("echo $FROM_THE_IMAGE").output == "yes\n"
