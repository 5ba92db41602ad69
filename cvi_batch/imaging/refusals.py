"""The two ways in which a picture file is unusable. Sending it again mends only the first."""

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected


def damaged(detail: str) -> Rejected:
    return Rejected(Reason.DAMAGED, f"The file is damaged or cut short ({_one_line(detail)}). Send it again.")


def unsupported(detail: str) -> Rejected:
    message = f"This kind of file cannot be read ({_one_line(detail)}). Send the photo as an ordinary JPEG."
    return Rejected(Reason.UNSUPPORTED, message)


def _one_line(text: str) -> str:
    return " ".join(text.split())
