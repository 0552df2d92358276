"""Create Cordon sandboxes, run commands in them and answer what they ask. Start at `Client`."""

from cordon import models
from cordon._approvals import Approvals
from cordon._client import Client
from cordon._errors import CommandError, ContainmentError, CordonError
from cordon._events import Events
from cordon._feed import Feed
from cordon._files import Files
from cordon._launch import LaunchOptions
from cordon._policy import Policy
from cordon._process import Output, Process, Result, Terminal
from cordon._providers import Providers
from cordon._sandbox import Sandbox

__all__ = [
    "Approvals",
    "Client",
    "CommandError",
    "ContainmentError",
    "CordonError",
    "Events",
    "Feed",
    "Files",
    "LaunchOptions",
    "Output",
    "Policy",
    "Process",
    "Providers",
    "Result",
    "Sandbox",
    "Terminal",
    "models",
]
