"""Answering the commands that ground stations send to a camera."""

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.link import Message


def answer(message: Message, system: int, component: int, boot_ms: int) -> list[Message]:
    """The replies to `message`. All but a request for the camera's information is refused."""
    if message.get_type() not in ("COMMAND_LONG", "COMMAND_INT"):
        return []
    if message.target_system not in (0, system) or message.target_component not in (0, component):
        return []
    asks_who = message.command == mavlink.MAV_CMD_REQUEST_CAMERA_INFORMATION or (
        message.command == mavlink.MAV_CMD_REQUEST_MESSAGE
        and message.param1 == mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION
    )
    # A refusal of a broadcast, such as "arm", could be taken for the autopilot's own answer.
    if not asks_who and message.target_component != component:
        return []
    result = mavlink.MAV_RESULT_ACCEPTED if asks_who else mavlink.MAV_RESULT_UNSUPPORTED
    sender = message.get_srcSystem(), message.get_srcComponent()
    replies = [mavlink.MAVLink_command_ack_message(message.command, result, 0, 0, *sender)]
    if asks_who:
        vendor, model = (list(name.ljust(32, b"\0")) for name in (b"Skyspot", b"Detector"))
        unknown = float("nan")
        replies.append(
            mavlink.MAVLink_camera_information_message(
                boot_ms, vendor, model, 0, unknown, unknown, unknown, 0, 0, 0, 0, 0, b""
            )
        )
    return replies
