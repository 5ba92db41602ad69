"""Which chunks of a store an extraction has to write, and which photos go in each."""

from collections.abc import Sequence

from cvi_batch.cluster.bags import Batch, batches_of
from cvi_batch.limits import Limits
from cvi_batch.sources.items import Item
from cvi_batch.storage.store_writer import StoreWriter


def stale_chunks(store: StoreWriter, items: Sequence[Item], limits: Limits) -> list[Batch[Item]]:
    finished = store.finished_chunks(limits)
    old_places = {
        photo.image: chunk * store.photos_per_chunk + offset
        for chunk, photos in finished.items()
        for offset, photo in enumerate(photos)
    }

    def is_up_to_date(batch: Batch[Item]) -> bool:
        return [photo.stamp for photo in finished.get(batch.number, ())] == [item.store_stamp() for item in batch]

    batches = batches_of(_arranged(items, old_places), store.photos_per_chunk)
    return [batch for batch in batches if not is_up_to_date(batch)]


def _arranged(items: Sequence[Item], old_places: dict[str, int]) -> list[Item]:
    """Photos keep their places where they can, so that one new photo does not move them all. The rest fill the gaps."""
    staying, moving = {}, []
    for item in items:
        place = old_places.get(item.image)
        if place is not None and place < len(items):
            staying[place] = item
        else:
            moving.append(item)
    newcomers = iter(moving)
    return [staying.get(place) or next(newcomers) for place in range(len(items))]
