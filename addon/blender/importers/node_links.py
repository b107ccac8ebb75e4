"""Resolution of shader links through node groups, reroutes and muted nodes."""

from typing import Any, NamedTuple

GroupPath = tuple[Any, ...]
"""The group nodes that enclose a node, from the outermost one."""


class SocketSource(NamedTuple):
    """The socket that determines an input's value.

    Attributes:
        socket: An output of an ordinary node, or else the unlinked input that holds the constant.
        group_path: The groups that enclose `socket`.
        is_scalar: Whether the value passes through a float socket of a group, which converts a colour or a vector.
    """

    socket: Any
    group_path: GroupPath
    is_scalar: bool


def find_source(socket: Any, group_path: GroupPath) -> SocketSource:
    """Follow the links upstream from the input `socket`."""
    is_scalar = False
    while link := next((link for link in socket.links if link.is_valid and not link.is_muted), None):
        node, output = link.from_node, link.from_socket
        if node.mute:
            inputs = [internal.from_socket for internal in node.internal_links if internal.to_socket == output]
        elif node.type == "REROUTE":
            inputs = list(node.inputs)
        elif node.type == "GROUP_INPUT" and group_path:
            inputs = _match_sockets(group_path[-1].inputs, output)
            group_path = group_path[:-1]
        elif output_node := _find_group_output(node):
            inputs = _match_sockets(output_node.inputs, output)
            group_path = (*group_path, node)
        else:
            return SocketSource(output, group_path, is_scalar)
        if not inputs or (node.mute and not inputs[0].is_linked):
            break
        socket = inputs[0]
        is_scalar |= socket.type == "VALUE" and node.type != "REROUTE"
    return SocketSource(socket, group_path, is_scalar)


def _find_group_output(node: Any) -> Any:
    tree = getattr(node, "node_tree", None)
    nodes = tree.nodes if tree else ()
    return next((inner for inner in nodes if inner.type == "GROUP_OUTPUT" and inner.is_active_output), None)


def _match_sockets(sockets: Any, counterpart: Any) -> list[Any]:
    return [socket for socket in sockets if socket.identifier == counterpart.identifier]
