from demur_service.service import Service


async def keep_up(service: Service) -> None:
    """Fold what is new in the streams."""
