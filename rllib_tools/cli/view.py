from typing import Annotated

import typer

from rllib_tools.cli import shared


@shared.picks_episodes
def view(
    path: shared.Path,
    pick: shared.Pick,
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any that is free.")] = 6116,
    trust: shared.Trust = False,
    env: shared.Env = None,
    env_config: shared.EnvConfig = None,
) -> None:
    """Serve a page with runs, changes and episodes. It follows a run that is still training.

    Example: rllib-tools view runs/my_run
    """
    from rllib_tools.api.picking import query_of
    from rllib_tools.api.replay import replay_options
    from rllib_tools.viewer import server
    from rllib_tools.viewer.answers import Answers
    from rllib_tools.viewer.follower import Follower

    query = query_of(pick)
    options = replay_options(
        env, shared.json_object(env_config), trust, to_trust=shared.trusting_command()
    )
    with server.listen(port) as listener:
        serving, address = server.build_server(listener, Answers(Follower(path, query), options))
        port = listener.getsockname()[1]
        print(f"Open {address} in a browser. Ctrl-C stops the server.")
        print(
            f"From another machine, first run: ssh -L {port}:{server.HOST}:{port} HOST", flush=True
        )
        serving.serve_forever()
